# A stronger signal in middle frequencies, which survives JPEG, PCA and heavy noise.
#   python train.py dra_robust data.path=DATA/photos
base: dra
attacks: [jpeg, strong_noise, jpeg, pca, jpeg, salt_pepper, jpeg, pca, clean, strong_noise, mask]
steps: 3300
model:
  name: dra_robust
  psnr: 34
