# Table 4 of the hiding paper.
#   redjax study hiding_ablation data.path=DATA/photos scoring.data.path=DATA/kodak
title: The recovery network's modules
note: Published figures are from Table 4 of Li et al. 2024, on other images.
preset: dra_paper
metrics: [container.psnr, secret.psnr]
models:
  Both: {}
  No dense module: {model.dense: false}
  No DRA: {model.dra: false}
  Neither: {model.dense: false, model.dra: false}
published:
  container.psnr: {Both: 40.67, No dense module: 38.52, No DRA: 36.31, Neither: 35.50}
  secret.psnr: {Both: 37.57, No dense module: 29.48, No DRA: 32.82, Neither: 28.10}
small:
  settings:
    crop: 32
    batch_size: 16
    model.width: 16
    steps: 800
    validate_every: 400
    val_images: 16
