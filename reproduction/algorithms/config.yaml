# Every algorithm that works on frozen features, at the defaults of `dgflow compare`.
# The file is that of DGFLOW_TEST_DATA. leaderboard_other_kernels.csv is the leaderboard of its three
# methods alone, with ATEN_CPU_CAPABILITY=default and MKL_CBWR=COMPATIBLE in the environment.

datasets:
  PACS: {path: pacs_resnet18_a1.npz}

experiments:
  - study: compare
    datasets: [PACS]
    backbones: [raw]
    methods: [linear, ERM, ERM+SMA, ERM+SWAD, ANDMask, CausIRL_CORAL, CDANN, CORAL, DANN, EQRM,
              Fish, Fishr, GroupDRO, IB_ERM, IRM, Mixup, MLDG, MMD, MMREx, RDM, RSC, RVP, SAM, SD,
              VREx, WeightingCorrection, WorstCase]
