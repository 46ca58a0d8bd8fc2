pipeline: myplugin
mode: train
files: sample.tfrecord
batch_size: 8
params: {noise: 0.05}
