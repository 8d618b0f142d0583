project('ranks', 'c', 'cpp', 'fortran')

foreach language, source : {'c': 'ranks.c', 'cpp': 'ranks.cpp', 'fortran': 'ranks.f90'}
  executable('in_' + language, source, dependencies: dependency('mpi', language: language))
endforeach
