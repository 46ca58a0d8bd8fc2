/* Projective maps of the plane. */
#pragma once

#include "plan/plan.h"

/* Maps (x, y, 1), in pixels with centres at halves, to (x' w, y' w, w). */
typedef struct {
    double m[3][3];
} projective;

static inline projective make_projective(affine map)
{
    return (projective){{{map.xx, map.xy, map.x0}, {map.yx, map.yy, map.y0}, {0, 0, 1}}};
}

/* The map that applies `inner`, then `outer`. */
static inline projective compose_projective(projective outer, projective inner)
{
    projective product = {};
    for (int row = 0; row < 3; row++)
        for (int column = 0; column < 3; column++)
            for (int k = 0; k < 3; k++)
                product.m[row][column] += outer.m[row][k] * inner.m[k][column];
    return product;
}

static inline double get_cofactor(const projective *map, int row, int column)
{
    const double *a = map->m[(row + 1) % 3], *b = map->m[(row + 2) % 3];
    return a[(column + 1) % 3] * b[(column + 2) % 3] - a[(column + 2) % 3] * b[(column + 1) % 3];
}

/* Negative if `map` mirrors the points where its w is positive. */
static inline double get_determinant(const projective *map)
{
    return map->m[0][0] * get_cofactor(map, 0, 0) + map->m[0][1] * get_cofactor(map, 0, 1) +
           map->m[0][2] * get_cofactor(map, 0, 2);
}

static inline projective invert_projective(projective map)
{
    const double determinant = get_determinant(&map);
    projective inverse;
    for (int row = 0; row < 3; row++)
        for (int column = 0; column < 3; column++)
            inverse.m[column][row] = get_cofactor(&map, row, column) / determinant;
    return inverse;
}

/* A point on or beyond the horizon, where w is not positive, maps to a very distant one. */
static inline void project_point(const projective *map, double *x, double *y)
{
    const double in_x = *x, in_y = *y;
    const double w = fmax(map->m[2][0] * in_x + map->m[2][1] * in_y + map->m[2][2], 0x1p-40);
    *x = (map->m[0][0] * in_x + map->m[0][1] * in_y + map->m[0][2]) / w;
    *y = (map->m[1][0] * in_x + map->m[1][1] * in_y + map->m[1][2]) / w;
}
