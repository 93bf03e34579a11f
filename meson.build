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

cython = [meson.get_compiler('cython').cmd_array(), '-3', '--fast-fail']
package = 'src/tallygram'

# Cython's code for memory views and functions is compiled once, into this module, and every kernel imports it.
python.extension_module(
  '_cython_shared',
  custom_target(output: '_cython_shared.c', command: [cython, '--generate-shared', '@OUTPUT@']),
  install: true,
  subdir: 'tallygram/runtime',
)

cython += [
  '--shared', 'tallygram.runtime._cython_shared',
  '-I', meson.project_source_root() / 'src',
  '-X', 'boundscheck=' + checked.to_string('True', 'False'),
  '-X', 'initializedcheck=' + checked.to_string('True', 'False'),
  '-X', 'wraparound=False,cdivision=True',
]

# Every .pyx file is a kernel. The files are listed when the build is configured, which each `pip install` does.
declarations = []
foreach path : run_command('tasks/describe.py', '*.pxd', check: true).stdout().split()
  declarations += package / path
endforeach
kernels_by_layer = {}
foreach path : run_command('tasks/describe.py', '*.pyx', check: true).stdout().split()
  layer = path.split('/')[0]
  kernels_by_layer += {layer: kernels_by_layer.get(layer, []) + path}
endforeach

# Starting Cython takes longer than translating a kernel to C, so one run of it translates all the kernels of a layer.
foreach layer, kernels : kernels_by_layer
  sources = []
  c_names = []
  foreach path : kernels
    sources += package / path
    c_names += fs.stem(path) + '.c'
  endforeach
  c_files = custom_target(
    layer,
    input: sources,
    output: c_names,
    depend_files: declarations,
    command: [cython, '--output-file', '@OUTDIR@', '@INPUT@'],
  )
  foreach i : range(kernels.length())
    python.extension_module(fs.stem(kernels[i]), c_files[i], install: true, subdir: 'tallygram' / fs.parent(kernels[i]))
  endforeach
endforeach

install_subdir(
  package,
  exclude_directories: run_command('tasks/describe.py', '__pycache__', check: true).stdout().split(),
  install_dir: python.get_install_dir(),
  install_tag: 'python-runtime',
)
