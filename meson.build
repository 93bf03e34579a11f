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

fs = import('fs')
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
  'adapting/_cache_scorer',
  'adapting/_mixture_scorer',
  'counting/_lookup',
  'counting/_rows',
  'decoding/_search',
  'decoding/_spelling_trie',
  'formats/arpa/_parse',
  'formats/_row_printing',
  'formats/kenlm_binary/_tables',
  'formats/printing',
  'io/_counting_lines',
  'kenlm/_calls',
  'kenlm/_query_lines',
  'learning/_exchange',
  'learning/_loops',
  'ngrams/_index',
  'ngrams/compact/_group_packing',
  'ngrams/sorting/_row_code',
  'ngrams/sorting/_sort',
  'ngrams/compact/groups',
  'ngrams/storage/loops',
  'ngrams/search',
  'pipeline/shards/_histories',
  'pipeline/shards/_merge',
  'pipeline/shards/_route',
  'scoring/next_word/_followers',
  'scoring/_probing_scorer',
  'scoring/queries',
  'scoring/scorer',
  'scoring/states',
  'scoring/trie_scorer',
  'smoothing/_logs',
  'smoothing/methods/_seating',
  'text/tokenizing/_folding',
  'text/words/_packed',
  'text/tokenizing/_lines',
  'text/tokenizing/_listing',
  'text/tokenizing/_pieces',
  'text/tokenizing/_segment',
  'text/tokenizing/piece_words',
  'text/words/word_table',
]
  python.extension_module(
    fs.name(kernel),
    'src/tallygram' / kernel + '.pyx',
    cython_args: cython_args,
    c_args: ['-DTALLYGRAM_BOUNDS_CHECKS=@0@'.format(checked.to_int())],
    install: true,
    subdir: 'tallygram' / fs.parent(kernel),
  )
endforeach

install_subdir('src/tallygram', install_dir: python.get_install_dir(), install_tag: 'python-runtime')
