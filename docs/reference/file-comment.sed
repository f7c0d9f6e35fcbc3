# A header may open with a plain comment that says what it is for. This marks it as the file's, for Doxygen.
0,/^[^/]/ s|^//|///|
1 i /// @file
# Doxygen would take the name of a standard header for an HTML tag.
/^\/\/\// s| \(<[a-z]*>\)| `\1`|g
