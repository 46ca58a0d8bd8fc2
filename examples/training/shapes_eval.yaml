# The evaluation counterpart of shapes.yaml.
mode: eval
batch_size: 64
features:
  image: {type: uint8, shape: [20, 20, 3], raw: true}
  label: {type: int64}
stages:
  - center_crop: {size: 16}
  - normalize: {mean: 0.25, std: 0.25}
