mode: eval
files: documents.tfrecord
batch_size: 4
features: {text: bytes}
stages:
  - split_lines
  - look_up_words: {vocabulary: vocabulary.txt}
  - known_words: {min_count: 2}
  - draw_negative
