# libcurl depends on some thirty libraries, so this plugin is installed in a directory that the host
# loads only when it meets a URL.
plugins += shared_module('remote',
  files('aws_profile.c', 'credentials.c', 'event_loop.c', 'gs.c', 'hub.c', 'listing.c', 'plugin.c',
        'rate_limit.c', 'redirect_cache.c', 'request.c', 'response.c', 'retry.c', 's3.c',
        's3_listing.c', 'session.c', 'sigv4.c', 'string_util.c', 'web.c'),
  dependencies: [sdk, threads, jansson, expat, dependency('libsodium'),
                 dependency('libcurl', version: '>= 7.85')],
  kwargs: plugin_options,
  install_dir: plugin_install_dir / 'remote',
)
plugin_names += 'remote'
