# Reads what make_shapes.py writes. The training scripts give `files`.
mode: train
batch_size: 64
features:
  image: {type: uint8, shape: [20, 20, 3], raw: true}
  label: {type: int64}
stages:
  - random_crop: {size: 16}
  - random_flip
  - normalize: {mean: 0.25, std: 0.25}
