plugin = {'sources': files('plugin.c', 'walk.c')}
