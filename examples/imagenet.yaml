# The pipeline `imagenet` in training, typed out: the same bytes, at the same speed.
#   headrace run examples/imagenet.yaml --files 'data/train-*'
mode: train
features:
  image: {type: bytes}
  label: {type: int64}
stages:
  - one_hot: {classes: 1000}
  - decode_image
  - random_resized_crop: {size: 224, area: [0.08, 1], draw: uniform, fallback_size: 256}
  - random_flip
  - mixup: {alpha: 0.2}
  - pca_jitter
