plugin = {'sources': files('map_classes.c', 'pipeline.c', 'plugin.c')}
