# dgflow's defaults. Your own config is merged over this one: mappings are merged, and lists
# are replaced. docs/reference/configuration.md describes every key.

data_dir: data # downloads go here
device: auto # auto, cpu or cuda
precision: auto # auto, float32 or bfloat16, for backbones and for compare's networks
deterministic: true # false lets a GPU take faster kernels, whose last digits vary between runs
workers: 4 # the cores of a job that passes images through a backbone
image_cache_gb: 4 # of decoded images, in each job that fine-tunes
max_memory_gb: null # the most that a job asks a cluster for; null gives 64, or its estimate if more
max_hours: 24 # the longest time limit that a job asks for; longer training is done in parts
seeds: null # for all experiments; null gives 5 for compare and linear, 10 for simulation, else 3

# A reduced run of the papers' studies and a comparison, on real digits that need no download.
# An experiment may override any setting of its study.
experiments:
  # Twelve seeds give each of its claims 80% power; see docs/explanation/papers.md.
  - study: linear
    datasets: [rotated_mnist_5k]
    backbones: [raw]
    seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]
  # With so few test examples, no number of seeds would decide the claims of the next two studies.
  - study: complexity
    demonstration: true
    datasets: [rotated_mnist_5k]
    backbones: [raw]
    seeds: [0]
    held_out: ["0", "45"]
    steps: 300
  - study: variance
    demonstration: true
    datasets: [rotated_mnist_5k]
    backbones: [raw]
    seeds: [0]
    held_out: ["0", "45"]
    steps: 300
    trials: 2
    # Between equal domains, weighting correction is the same as RVP.
    train_fraction: {"15": 0.25, "60": 0.5}
  - study: compare
    datasets: [rotated_mnist_5k]
    backbones: [raw]
    seeds: [0, 1, 2]
    splits: [{name: ends, test: ["0", "75"]}]
    steps: 300
    trials: 1

studies:
  compare:
    test_fraction: 0.2
    stratify: true
    methods: [CORAL, ERM, linear] # also boosting, forest, ensemble, or any algorithm or estimator
    baseline: null # null gives ERM, or without it the first method in the tables' order
    ablate: {} # such as {CORAL.gamma: [0.1, 1, 10]}, for a table and a curve of those values
    metric: auto # accuracy, or mae for regression; or balanced_accuracy, auroc, log_loss, rmse, ...
    splits: auto # leave_one_out, or {folds: 5} above 10 domains; also single_source, forward, or a list
    recommend: simplest # of those that are nearly as good as the best; or best
    margin: null # null gives that of `claims`
    alpha: null # likewise
    normalise: auto # standard for a table that needs it; or none, l2, standard
    log2_c: [-10, -9, -8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
    trials: 3
    halving: true # stops weak trials early, in a search of 6 or more on frozen features
    steps: 1000
    checkpoint_interval: null
    hidden_units: 256
    domains_per_batch: 10 # with more sources, each batch draws from a sample of this many
    selection: [training_domain]
    search: {}
    finetune: false # or true, or both
    tune: all # with finetune, a transformer can also train only attention, or lora
    keep_weights: false
    precision: null # null gives the one above
    spread: sample
  linear:
    test_fraction: 0.2
    stratify: true
    log2_c: [-10, -9, -8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
    selection: [domain_wise, instance_wise, oracle]
    folds: null # of instance-wise selection; null gives as many as there are source domains
    solver: path # or liblinear, scikit-learn's LinearSVC
    loss: squared_hinge # or hinge, with liblinear
    multiclass: ovr # or crammer_singer, with liblinear
    intercept_scaling: 1.0 # the constant feature; 0 gives no intercept
    normalise: auto # standard for a mixed table, else none; or none, l2, standard
    delta: 0.05 # the bound holds with probability 1 - 2 delta
    domain_counts: [] # such as [1, 2, 4, 8]: fits the same total of examples from that many sources
    example_counts: [] # those totals; empty gives the most that the data allow, and half of it
  complexity:
    test_fraction: 0.2
    stratify: true
    algorithms: [CORAL, ERM, IRM, MMD, Mixup, RSC, SD, VREx]
    trials: 2
    steps: 5001
    checkpoint_interval: null # null gives 300 (100 on raw pixels), scaled down with the steps
    hidden_units: 256
    domains_per_batch: null # null gives all
    selection: [training_domain] # also leave_one_domain_out, oracle
    search: {} # such as {lr: 1e-3, SD.lambda: [0.01, 0.1]}
    finetune: false
    tune: all
    keep_weights: false
    precision: null # null gives float32 for heads, and the one above for fine-tuning
    spread: sample # the s.d. behind each standard error; DomainBed's is population
    curve_steps: null # of the ERM checkpoint curve; null gives 15,000, scaled likewise; 0 gives none
    curve_points: 50
  variance:
    test_fraction: 0.2
    stratify: true
    methods: [ERM, RVP, VREx, WeightingCorrection] # also WorstCase, MMREx, GroupDRO
    batches: [balanced, proportional]
    trials: 20
    steps: 5001
    checkpoint_interval: null
    hidden_units: 256
    domains_per_batch: null
    selection: [training_domain]
    search: {}
    finetune: false
    tune: all
    keep_weights: false
    precision: null
    spread: sample
    min_per_domain: 2 # examples in a proportional batch
    anchor: {} # how much each domain counts in the risk and its variance; empty gives their sizes
    group_by: domain # or class, for sub-population shift
    id_accuracy: pooled # over validation examples; or mean, over domains
    test_mixture: {} # each domain's share of an imagined test set, for the gap bound; empty gives equal
    loss_clip: null # diagnostics use cross-entropy clipped here; null gives the 0-1 loss
  simulation:
    domain_counts: [3, 10, 30, 100, 300, 1000]
    domain_sizes: [20, 200]
    dimensions: 20
    shift: 0.5 # s.d. of a domain's class mean around the common one
    imbalance: 1.5 # s.d. of the log sizes of unbalanced domains
    penalty: 0.3 # lambda of weighting correction and RVP
    log2_c: [-10, -9, -8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
    delta: 0.05

claims:
  margin: 1.0 # points of accuracy that count as no difference
  alpha: 0.05 # chance of any false verdict on one dataset and backbone
  same_dataset: {rotated_mnist_5k: rotated_mnist} # these count as one in verdicts across datasets

display_names: {} # for tables and figures, such as {VREx: V-REx, IRM: 'IRM ($\lambda=10^2$)'}
display_order: [] # the names that tables and legends put first, such as [ERM, CORAL]

algorithms: {} # your own, such as {Focal: {path: focal.py}}

backbones:
  raw: {library: raw, image_size: 32}
  dino_vitb8: {library: transformers, model: facebook/dino-vitb8}
  dino_vits8: {library: transformers, model: facebook/dino-vits8}
  dinov2_small: {library: transformers, model: facebook/dinov2-small}
  dinov2_base: {library: transformers, model: facebook/dinov2-base}
  resnet18: {library: torchvision, model: resnet18, weights: IMAGENET1K_V1}
  resnet50: {library: torchvision, model: resnet50, weights: IMAGENET1K_V1}
  resnet18_a1: {library: timm, model: resnet18.a1_in1k}
  resnet50_a1: {library: timm, model: resnet50.a1_in1k}
  tfidf: {library: tfidf}
  minilm: {library: sentence_transformers, model: sentence-transformers/all-MiniLM-L6-v2}
  e5_small: {library: sentence_transformers, model: intfloat/e5-small-v2, prefix: "query: "}

# Give any of these a `path` to use your own copy. `folder` is its name in DomainBed's data folder.
# `duplicates: allow` keeps their published protocol, which does not keep copies apart.
datasets:
  rotated_mnist_5k:
    format: mlxtend
    classes: 10
    duplicates: allow
    domains: {"0": 834, "15": 834, "30": 833, "45": 833, "60": 833, "75": 833}
  rotated_mnist:
    format: mnist
    folder: MNIST
    classes: 10
    duplicates: allow
    domains: {"0": 11667, "15": 11667, "30": 11667, "45": 11667, "60": 11666, "75": 11666}
    sources:
      - files:
          - name: train-images-idx3-ubyte.gz
            md5: f68b3c2dcbeaaa9fbdd348bbdeb94873
            urls: [https://ossci-datasets.s3.amazonaws.com/mnist/train-images-idx3-ubyte.gz]
          - name: train-labels-idx1-ubyte.gz
            md5: d53e105ee54ea40749a09fcbcd1e9432
            urls: [https://ossci-datasets.s3.amazonaws.com/mnist/train-labels-idx1-ubyte.gz]
          - name: t10k-images-idx3-ubyte.gz
            md5: 9fb629c4189551a2d022fa330f9573f3
            urls: [https://ossci-datasets.s3.amazonaws.com/mnist/t10k-images-idx3-ubyte.gz]
          - name: t10k-labels-idx1-ubyte.gz
            md5: ec29112dd5afa0611ce80d1b7f02629c
            urls: [https://ossci-datasets.s3.amazonaws.com/mnist/t10k-labels-idx1-ubyte.gz]
  pacs:
    folder: PACS
    classes: 7
    duplicates: allow
    domains: {art_painting: 2048, cartoon: 2344, photo: 1670, sketch: 3929}
    sources:
      - via: huggingface
        repo: flwrlabs/pacs
        revision: 394113073258ead631f617d2e13bb377c0715c4b
        files:
          - name: train-00000-of-00001.parquet
            size: 191395900
            sha256: 4fc041ee92eec6043fe6e2859e8bdd138e5f958bc621afd153879812cbe65ff5
      - files:
          - name: Homework3-PACS-d586a6cf3db84896fb6cc465c7bf51bdaf6d65d8.zip
            urls:
              - https://github.com/MachineLearning2020/Homework3-PACS/archive/d586a6cf3db84896fb6cc465c7bf51bdaf6d65d8.zip
      - via: drive
        files:
          - name: PACS.zip
            md5: fd5db817f7cdafeef3bfd525aaf9b42e
            urls: ["https://drive.google.com/uc?id=1JFr8f805nMUelQWWmfnJR3y4_SYoN5Pd"]
  vlcs:
    folder: VLCS
    classes: 5
    duplicates: allow
    domains: {Caltech101: 1415, LabelMe: 2656, SUN09: 3282, VOC2007: 3376}
    bad_images: salvage # some are reported truncated, and DomainBed decodes those
    sources:
      - via: drive
        files:
          - name: VLCS.tar.gz
            md5: 8870171eba660927d9668f4e515928e4
            urls: ["https://drive.google.com/uc?id=1skwblH1_okBwxWxmRsp9_qi15hyPpxg8"]
  office_home:
    folder: office_home
    classes: 65
    duplicates: allow
    domains: {Art: 2427, Clipart: 4365, Product: 4439, Real World: 4357}
    sources:
      - via: huggingface
        repo: flwrlabs/office-home
        revision: d430d44779e929b335be368ab3456484e5de36bb
      # Plain HTTP, because gdown drops the resource key that this file needs.
      - files:
          - name: OfficeHomeDataset_10072016.zip
            md5: b1c14819770c4448fd5b6d931031c91c
            urls:
              - "https://drive.usercontent.google.com/download?id=0B81rNlvomiwed0V1YUxQdC1uOTg&resourcekey=0-2SNWq0CDAuWOBRRBL7ZZsw&export=download&confirm=t"
  sviro:
    folder: sviro
    classes: 7
    duplicates: allow
    domains:
      {aclass: null, escape: null, hilux: null, i3: null, lexus: null,
       tesla: null, tiguan: null, tucson: null, x5: null, zoe: null}
    sources:
      - files:
          - name: sviro_grayscale_rectangle_classification.zip
            urls: ["https://sviro.kl.dfki.de/?wpdmdl=1731"]
  terra_incognita:
    format: camera_traps
    folder: terra_incognita
    classes: 10
    duplicates: allow
    domains: {location_38: 9767, location_43: 4020, location_46: 6122, location_100: 4879}
    other_totals: [24330] # today's download; the copy with the sizes above is no longer available
    sources:
      - files:
          - name: eccv_18_all_images_sm.tar.gz
            size: 6492615601
            md5: 8143c17aa2a12872b66f284ff211531f
            urls:
              - https://storage.googleapis.com/public-datasets-lila/caltechcameratraps/eccv_18_all_images_sm.tar.gz
              - https://lilawildlife.blob.core.windows.net/lila-wildlife/caltechcameratraps/eccv_18_all_images_sm.tar.gz
          - name: eccv_18_annotations.tar.gz
            size: 2997071
            md5: 66a1f481b44aa1edadf75c9cfbd27aba
            urls:
              - https://storage.googleapis.com/public-datasets-lila/caltechcameratraps/eccv_18_annotations.tar.gz
              - https://lilawildlife.blob.core.windows.net/lila-wildlife/caltechcameratraps/eccv_18_annotations.tar.gz
