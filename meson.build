project(
  'tallygram',
  'c',
  'cython',
  version: run_command('tasks/describe.py', 'version', check: true).stdout().strip(),
  meson_version: '>=1.1',
  default_options: ['buildtype=release', 'c_std=c11'],
)

if host_machine.endian() != 'little'
  error('tallygram maps little-endian files into memory, so it needs a little-endian machine')
endif

fs = import('fs')
python = import('python').find_installation(pure: false)
checked = get_option('bounds_checks')

add_project_arguments(
  '-DTALLYGRAM_BOUNDS_CHECKS=@0@'.format(checked.to_int()),
  # On Windows, math.h declares M_LN10 only on request.
  '-D_USE_MATH_DEFINES',
  # Clang would fuse a * b + c into one instruction on ARM, which rounds differently from x86-64.
  meson.get_compiler('c').get_supported_arguments('-ffp-contract=off'),
  language: 'c',
)

# Cython's code for memory views and functions is compiled once, into this module, and every kernel imports it.
shared_module = 'tallygram.runtime._cython_shared'
python.extension_module(
  '_cython_shared',
  custom_target(
    output: '_cython_shared.c',
    command: [meson.get_compiler('cython').cmd_array(), '-3', '--generate-shared', '@OUTPUT@'],
  ),
  install: true,
  subdir: 'tallygram/runtime',
)

cython_args = [
  '-3',
  '--shared', shared_module,
  '-I', meson.project_source_root() / 'src',
  '-X', 'boundscheck=' + checked.to_string('True', 'False'),
  '-X', 'initializedcheck=' + checked.to_string('True', 'False'),
  '-X', 'wraparound=False,cdivision=True',
]

# Every .pyx file is a kernel. The list is made when the build is configured, which each `pip install` does.
foreach kernel : run_command('tasks/describe.py', 'kernels', check: true).stdout().split()
  python.extension_module(
    fs.name(kernel),
    'src/tallygram' / kernel + '.pyx',
    cython_args: cython_args,
    install: true,
    subdir: 'tallygram' / fs.parent(kernel),
  )
endforeach

install_subdir('src/tallygram', install_dir: python.get_install_dir(), install_tag: 'python-runtime')
