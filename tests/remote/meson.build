# SeaweedFS is slow to start, and adds no coverage under the sanitizers.
foreach part : ['web', 'gs', 'hub', 's3_responses'] + (get_option('b_sanitize') == 'none' ? ['s3'] : [])
  test('remote ' + part, test_python,
    args: [pytest_args, f'test_@part@.py'],
    workdir: meson.current_source_dir(),
    env: {
      'HEADRACE': headrace.full_path(),
      'PLUGINS': ' '.join(plugin_names),
    },
    depends: [headrace, plugins],
    suite: 'remote',
    timeout: 240,
  )
endforeach
