"""From CUDA source to PTX and SASS, with no driver, toolkit or host compiler."""
