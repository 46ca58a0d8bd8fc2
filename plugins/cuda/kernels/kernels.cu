/* The module of all kernels. */
#include "huffman.h"
#include "image_ops.h"
#include "pixels.h"
