# Section 4.6 of the hiding paper: detectors that are trained on containers. `container_models` takes
# shipped models, runs and model files. maxSRMd2 assumes S-UNIWARD's changes, as containers have no
# map of their own.
#   redjax study security data.path=DATA/photos
#   redjax study security data.path=DATA/photos container_models=runs/mine
title: Detecting containers
note: Published figures are from Li et al. 2024, for that paper's own containers.
preset: rednet
metrics: [auc, p_e]
settings:
  containers: 1
  container_models: dra_paper
  calibrate: false
  data.resize: 256
  steps: 20000
  validate_every: 2000
models:
  SRM: {model.name: srm}
  maxSRMd2: {model.name: maxsrmd2}
  Ye-Net: {model.name: yenet}
  RED-Net: {model.name: rednet}
published:
  auc: {SRM: 0.51, maxSRMd2: 0.52, Ye-Net: 0.58}
small:
  settings:
    steps: 400
    batch_size: 8
    validate_every: 400
    val_images: 16
    model.width: 0.25
    optimizer.learning_rate: 4e-3
    data.limit: 60
