plugin = {'sources': files('caption.c', 'common.c', 'dino.c', 'image_text.c', 'plugin.c')}
