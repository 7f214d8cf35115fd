/* The C API and nothing else. The version's name is upstream's, so that a program linked against an
   official libtensorflow also loads this one. */
VERS_1.0 {
  global:
    TF_*;
    TFE_*;
  local:
    *;
};
