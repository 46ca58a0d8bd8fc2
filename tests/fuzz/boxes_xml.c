/* A frame's annotation in the XML of ImageNet VID. */
#include "fuzz.h"

#include "xml.h"

void try_input(hr_bytes input)
{
    hr_error err = {""};
    annotation parsed;
    hr_texts classes = {(const char *const[]){"cat", "dog"}, 2};
    if (!accepted(parse_annotation(input, classes, &parsed, &guarded_worker, &err), &err))
        return;
    for (const annotated_object *o = parsed.objects; parsed.object_count-- > 0; o++)
        REQUIRE((o->label == 1 || o->label == 2) &&
                isfinite(o->box.y0 + o->box.x0 + o->box.y1 + o->box.x1));
}

void prepare(void)
{
    add_seed(LITERAL("<annotation><size><width>4</width><height>4</height></size><object>"
                     "<name>cat</name><trackid>1</trackid><bndbox><xmin>0</xmin><ymin>1.5</ymin>"
                     "<xmax>2</xmax><ymax>3</ymax></bndbox></object></annotation>"));
    add_seed(
        LITERAL("<?xml version='1.0' encoding='GB2312'?><!DOCTYPE annotation [<!ENTITY e 'cat'>]>"
                "<annotation><objects><object><name><![CDATA[dog]]></name></object></objects>"
                "</annotation>"));
}
