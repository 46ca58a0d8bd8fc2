/* The code of the stb libraries. */
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#define STB_TRUETYPE_IMPLEMENTATION
#include <stb/stb_image_resize.h>
#include <stb/stb_truetype.h>
