project(
  'tallygram',
  'c',
  'cython',
  meson_version: '>=1.1',
  default_options: ['buildtype=release', 'c_std=c11'],
)

if host_machine.endian() != 'little'
  error('tallygram maps little-endian files into memory, so it needs a little-endian machine')
endif

python = import('python').find_installation(pure: false)
checked = get_option('bounds_checks')

cython_args = [
  '-3',
  '-I', meson.project_source_root() / 'src',
  '-X', 'boundscheck=' + checked.to_string('True', 'False'),
  '-X', 'initializedcheck=' + checked.to_string('True', 'False'),
  '-X', 'wraparound=False,cdivision=True',
]

foreach kernel : [
  'text/_segment',
  'text/_words',
  'trie/_search',
  'trie/_segments',
  'trie/_sort',
  'formats/_parse',
  'formats/_print',
  'counting/_rows',
  'model/_scorer',
  'model/_ranking',
  'smoothing/_logs',
  'smoothing/_seating',
  'integrations/_decoding',
  'sharded/_route',
]
  folder = kernel.split('/')[0]
  python.extension_module(
    kernel.split('/')[1],
    'src/tallygram' / kernel + '.pyx',
    cython_args: cython_args,
    c_args: ['-DTALLYGRAM_BOUNDS_CHECKS=@0@'.format(checked.to_int())],
    install: true,
    subdir: 'tallygram' / folder,
  )
endforeach

install_subdir('src/tallygram', install_dir: python.get_install_dir(), install_tag: 'python-runtime')
