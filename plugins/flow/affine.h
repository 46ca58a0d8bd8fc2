/* 2D affine transforms. x points right and y down, and pixel centres have integer coordinates. */
#ifndef FLOW_AFFINE_H
#define FLOW_AFFINE_H

typedef struct {
    double x, y;
} point;

/* Maps (x, y) to x * x_axis + y * y_axis + origin. */
typedef struct {
    point x_axis, y_axis, origin;
} affine;

static inline affine make_translation(double x, double y)
{
    return (affine){{1, 0}, {0, 1}, {x, y}};
}

/* Applies the linear part of `m`, without its translation. */
static inline point transform_vector(const affine *m, point p)
{
    return (point){p.x * m->x_axis.x + p.y * m->y_axis.x, p.x * m->x_axis.y + p.y * m->y_axis.y};
}

static inline point transform_point(const affine *m, point p)
{
    point moved = transform_vector(m, p);
    return (point){moved.x + m->origin.x, moved.y + m->origin.y};
}

/* Returns the inverse of the linear part of `m`, with no translation. */
static inline affine invert_linear_part(const affine *m)
{
    double area = m->x_axis.x * m->y_axis.y - m->y_axis.x * m->x_axis.y;
    return (affine){{m->y_axis.y / area, -m->x_axis.y / area},
                    {-m->y_axis.x / area, m->x_axis.x / area}};
}

#endif
