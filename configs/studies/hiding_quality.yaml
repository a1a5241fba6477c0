# Table 1 of the hiding paper, as means. `dra` and `dra_robust` are the shipped models.
#   redjax study hiding_quality data.path=DATA/photos scoring.data.path=DATA/kodak
title: Picture quality
note: Published figures are from Table 5 of Li et al. 2024, on other images.
preset: dra_paper
metrics: [container.psnr, container.ssim, container.mse, container.ape, secret.psnr, secret.ssim, secret.mse, secret.ape]
models:
  dra: {load: dra}
  dra_robust: {load: dra_robust}
  dra_paper: {}
published:
  container.psnr: {dra_paper: 40.67}
  container.ssim: {dra_paper: 0.993}
  secret.psnr: {dra_paper: 37.43}
  secret.ssim: {dra_paper: 0.981}
small:
  settings:
    crop: 32
    batch_size: 16
    model.width: 16
    steps: 800
    validate_every: 400
    val_images: 16
