# Table 1 of the hiding paper, as means. The models are the shipped ones.
#   redjax study hiding_quality data.path=DATA/kodak
title: Picture quality
note: Published figures are from Table 5 of Li et al. 2024, on other images.
preset: dra_paper
metrics: [container.psnr, container.ssim, container.mse, container.ape, secret.psnr, secret.ssim, secret.mse, secret.ape, flat_patch.psnr]
scoring:
  scored_attacks: none
models:
  dra_paper: {load: dra_paper}
  Its linear path alone: {load: dra_paper, model.learned: false}
  dra: {load: dra}
  dra_robust: {load: dra_robust}
published:
  container.psnr: {dra_paper: 40.67}
  container.ssim: {dra_paper: 0.993}
  secret.psnr: {dra_paper: 37.43}
  secret.ssim: {dra_paper: 0.981}
