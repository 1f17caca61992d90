# Every algorithm that works on frozen features, at the defaults of `dgflow compare`.
# The file is that of DGFLOW_TEST_DATA.

datasets:
  PACS: {path: pacs_resnet18_a1.npz}

experiments:
  - study: compare
    datasets: [PACS]
    backbones: [raw]
    methods: [linear, ERM, ERM+SMA, ERM+SWAD, ANDMask, CausIRL_CORAL, CDANN, CORAL, DANN, EQRM,
              Fish, Fishr, GroupDRO, IB_ERM, IRM, Mixup, MLDG, MMD, MMREx, RDM, RSC, RVP, SAM, SD,
              VREx, WeightingCorrection, WorstCase]
