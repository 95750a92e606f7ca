"""The compiled Cython modules, named `<module>_<instruction set>_<precision>`."""
