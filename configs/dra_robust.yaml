# A stronger signal in middle frequencies, which survives JPEG, PCA and heavy noise.
#   python train.py dra_robust data.path=DATA/photos
base: dra
attacks: [clean, jpeg, strong_noise, pca, jpeg, salt_pepper, noise, jpeg, pca, mask]
model:
  name: dra_robust
  psnr: 33.6
