# The studies `linear` and `variance` on all eleven datasets in DGFLOW_TEST_DATA. Run it in that
# folder. The datasets, seeds and sizes were fixed before it was run. Of a dataset with
# more than six domains, the six largest are held out in turn.

seeds: [0, 1, 2]

datasets:
  rotated_mnist: {path: mnist}
  PACS: {path: pacs_resnet18_a1.npz}
  activities: {path: activities.npz}
  reviews: {path: reviews_minilm.npz}
  sentences: {path: text/sentences.csv}
  heart:
    path: tables/heart.csv
    columns: {domain: hospital, label: disease}
    missing: {chol: [0], trestbps: [0]}
  weather:
    path: tables/weather.csv.gz
    columns: {domain: Location, label: RainTomorrow}
    ignore_columns: [RISK_MM]
  diabetes:
    path: tables/diabetes.csv.gz
    columns: {domain: admission_source_id, label: readmitted, group: patient_nbr}
    ignore_columns: [encounter_id]
    categorical: [admission_type_id, discharge_disposition_id, diag_1, diag_2, diag_3]
    rename: {"<30": "yes", ">30": "yes", "NO": "no"}
  bike:
    path: tables/bike.csv.gz
    columns: {domain: season, label: cnt}
    ignore_columns: [casual, registered, instant, dteday]
  ames:
    path: tables/ames.csv.gz
    columns: {domain: Neighborhood, label: Sale_Price}
    ignore_columns: [rownames]
  parkinsons:
    path: tables/parkinsons.csv.gz
    columns: {domain: "subject#", label: total_UPDRS}
    ignore_columns: [motor_UPDRS]

studies:
  variance:
    batches: [proportional]
    trials: 5
    steps: 1000
    checkpoint_interval: 200
    domains_per_batch: 10
    # These learning rates are those of `compare`, and suit a network that starts untrained.
    search: {lr: {default: 1e-3, low: 1e-4, high: 1e-2}, batch_size: 16}

experiments:
  - &all_domains {study: linear, datasets: [rotated_mnist, PACS, heart, bike], backbones: [raw]}
  - &sentences {study: linear, datasets: [sentences], backbones: [minilm]}
  - &activities
    study: linear
    datasets: [activities]
    backbones: [raw]
    held_out: [user18, user21, user25, user26, user28, user30]
  - &reviews
    study: linear
    datasets: [reviews]
    backbones: [raw]
    held_out: [MR, apparel, baby, books, camera_photo, dvd]
  - &weather
    study: linear
    datasets: [weather]
    backbones: [raw]
    held_out: [Brisbane, Canberra, Darwin, Hobart, Perth, Sydney]
  - &diabetes
    study: linear
    datasets: [diabetes]
    backbones: [raw]
    held_out: [1, 2, 4, 6, 7, 17]
  - &ames
    study: linear
    datasets: [ames]
    backbones: [raw]
    held_out: [College_Creek, Edwards, North_Ames, Northridge_Heights, Old_Town, Somerset]
  - &parkinsons
    study: linear
    datasets: [parkinsons]
    backbones: [raw]
    held_out: [7, 24, 29, 34, 35, 41]
  - {<<: *all_domains, study: variance}
  - {<<: *sentences, study: variance}
  - {<<: *activities, study: variance}
  - {<<: *reviews, study: variance}
  - {<<: *weather, study: variance}
  - {<<: *diabetes, study: variance}
  - {<<: *ames, study: variance}
  - {<<: *parkinsons, study: variance}
