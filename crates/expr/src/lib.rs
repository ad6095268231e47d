//! Type checking, functions and compiled expressions
