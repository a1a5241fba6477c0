# Table 4 of the hiding paper. Every row starts from the same linear path, which is the last row.
#   redjax study hiding_ablation data.path=DATA/photos scoring.data.path=DATA/kodak
title: The recovery network's modules
note: Published figures are from Table 4 of Li et al. 2024, on other images.
preset: dra_paper
metrics:
  - container.psnr
  - secret.psnr
  - attacks.noise 2.55.psnr
  - attacks.salt and pepper 0.2.psnr
  - flat_patch.psnr
scoring:
  scored_attacks: [noise 2.55, salt and pepper 0.2]
models:
  Both: {}
  No dense module: {model.dense: false}
  No DRA: {model.dra: false}
  Neither: {model.dense: false, model.dra: false}
  No networks: {load: dra_paper, model.learned: false}
published:
  container.psnr: {Both: 40.67, No dense module: 38.52, No DRA: 36.31, Neither: 35.50}
  secret.psnr: {Both: 37.57, No dense module: 29.48, No DRA: 32.82, Neither: 28.10}
small:
  settings:
    steps: 700
    validate_every: 700
