#include "xml.h"

#include <headrace/pack.h>

#include <libxml/parser.h>
#include <pthread.h>

constexpr size_t MAX_XML_SIZE = 64 << 20;
constexpr size_t MAX_TEXT_SIZE = 512;

typedef struct {
    hr_texts classes;
    annotation *result;
    hr_worker *worker;
} parser;

/* ---- Elements ---- */

static bool has_tag(const xmlNode *node, const char *tag)
{
    return node->type == XML_ELEMENT_NODE && strcmp((const char *)node->name, tag) == 0;
}

static hr_status add_line_context(const xmlNode *node, hr_error *err)
{
    hr_error_prefix(err, "line %ld", xmlGetLineNo(node));
    return HR_ERR_DATA;
}

#define FAIL_AT(node, err, ...) (hr_error_set(err, __VA_ARGS__), add_line_context(node, err))

/* Sets `child` to the child element `tag`, or to nullptr. `parent` may be nullptr. */
static hr_status find_child(const xmlNode *parent, const char *tag, const xmlNode **child,
                            hr_error *err)
{
    *child = nullptr;
    for (const xmlNode *node = parent ? parent->children : nullptr; node; node = node->next) {
        if (!has_tag(node, tag))
            continue;
        if (*child)
            return FAIL_AT(node, err, "<%s> is given twice", tag);
        *child = node;
    }
    return HR_OK;
}

static hr_status read_text(const xmlNode *element, char text[static MAX_TEXT_SIZE], hr_error *err)
{
    size_t length = 0;
    text[0] = 0;
    for (const xmlNode *node = element->children; node; node = node->next) {
        if (node->type == XML_ENTITY_REF_NODE)
            return FAIL_AT(element, err, "the entity &%s; is not expanded; write its text instead",
                           (const char *)node->name);
        if (node->type != XML_TEXT_NODE && node->type != XML_CDATA_SECTION_NODE)
            continue;
        length += (size_t)snprintf(text + length, MAX_TEXT_SIZE - length, "%s",
                                   (const char *)node->content);
        if (length >= MAX_TEXT_SIZE)
            return FAIL_AT(element, err, "<%s> is too long", (const char *)element->name);
    }
    return HR_OK;
}

/* Leaves `number` unchanged if `parent` has no child `tag`, or, unless `is_strict`, if its text is
 * not a number. */
static hr_status read_number(const xmlNode *parent, const char *tag, bool is_strict, double *number,
                             hr_error *err)
{
    const xmlNode *element;
    char buffer[MAX_TEXT_SIZE], *end;
    HR_PASS(find_child(parent, tag, &element, err));
    if (!element)
        return HR_OK;
    HR_PASS(read_text(element, buffer, err));
    const char *text = hr_trim(buffer);
    double value = hr_strtod(text, &end);
    if (end != text && !*end && fabs(value) < 1e15)
        *number = value;
    else if (is_strict)
        return FAIL_AT(element, err, "<%s> is '%s', which is not a number", tag, text);
    return HR_OK;
}

/* ---- Objects ---- */

static hr_status read_label(const parser *self, const xmlNode *object, int64_t *label,
                            hr_error *err)
{
    const xmlNode *element;
    char buffer[MAX_TEXT_SIZE];
    HR_PASS(find_child(object, "name", &element, err));
    if (!element)
        return FAIL_AT(object, err, "an object has no <name>");
    HR_PASS(read_text(element, buffer, err));
    const char *name = hr_trim(buffer);
    for (size_t i = 0; i < self->classes.count; i++)
        if (strcmp(self->classes.items[i], name) == 0) {
            *label = (int64_t)i + 1;
            return HR_OK;
        }
    return FAIL_AT(element, err,
                   "the class '%s' is not among the %zu known; give a file with one class name on "
                   "each line as `classes`",
                   name, self->classes.count);
}

static hr_status read_box(const xmlNode *object, box *result, hr_error *err)
{
    static const char *const tags[] = {"ymin", "xmin", "ymax", "xmax"};
    double values[] = {NAN, NAN, NAN, NAN};
    const xmlNode *element;
    HR_PASS(find_child(object, "bndbox", &element, err));
    for (size_t i = 0; i < HR_COUNT(tags); i++)
        HR_PASS(read_number(element, tags[i], true, &values[i], err));
    for (size_t i = 0; i < HR_COUNT(tags); i++)
        if (isnan(values[i]))
            return FAIL_AT(object, err, "an object has no <%s>", tags[i]);
    *result = (box){(float)values[0], (float)values[1], (float)values[2], (float)values[3]};
    return HR_OK;
}

static hr_status add_object(const parser *self, const xmlNode *element, hr_error *err)
{
    box bounds = {};
    int64_t label = 0;
    double trackid = -1, occluded = 0, generated = 0;
    HR_PASS(read_box(element, &bounds, err));
    HR_PASS(read_label(self, element, &label, err));
    /* Labelling tools fill these with words such as "Unspecified". */
    HR_PASS(read_number(element, "trackid", false, &trackid, err));
    HR_PASS(read_number(element, "occluded", false, &occluded, err));
    HR_PASS(read_number(element, "generated", false, &generated, err));
    annotation *result = self->result;
    result->objects =
        hr_grow(self->worker, result->objects, result->object_count, sizeof *result->objects);
    HR_NEED(result->objects, err);
    result->objects[result->object_count++] =
        (annotated_object){bounds, label, (int64_t)trackid, (int64_t)occluded, (int64_t)generated};
    return HR_OK;
}

/* Adds the objects at any depth, since tools wrap them, as in <objects>. An object's own children,
 * such as <part>, are not objects. libxml2 limits the depth to 256. */
static hr_status add_objects(const parser *self, const xmlNode *parent, hr_error *err)
{
    for (const xmlNode *node = parent->children; node; node = node->next) {
        if (has_tag(node, "object"))
            HR_PASS(add_object(self, node, err));
        else if (has_tag(node, "bndbox"))
            return FAIL_AT(node, err, "<bndbox> is in <%s>, but must be in <object>",
                           (const char *)parent->name);
        else if (node->type == XML_ELEMENT_NODE)
            HR_PASS(add_objects(self, node, err));
    }
    return HR_OK;
}

static hr_status read_root(const parser *self, const xmlNode *root, hr_error *err)
{
    if (!has_tag(root, "annotation"))
        return FAIL_AT(root, err, "the root is <%s>, not <annotation>", (const char *)root->name);
    const xmlNode *size;
    double height = 0, width = 0;
    HR_PASS(find_child(root, "size", &size, err));
    HR_PASS(read_number(size, "height", true, &height, err));
    HR_PASS(read_number(size, "width", true, &width, err));
    if (height >= 1 && width >= 1) /* some labelling tools write 0 */
        *self->result = (annotation){.height = (float)height, .width = (float)width};
    return add_objects(self, root, err);
}

/* ---- libxml2 ---- */

#if LIBXML_VERSION >= 21200
typedef const xmlError libxml_error;
#else
typedef xmlError libxml_error;
#endif

static void save_first_error(void *state, libxml_error *error)
{
    hr_error *first = state;
    if (*first->message || error->level < XML_ERR_ERROR || !error->message)
        return;
    hr_error_set(first, "is not valid XML: %.*s", (int)strcspn(error->message, "\n"),
                 error->message);
    if (error->line > 0)
        hr_error_prefix(first, "line %d", error->line);
}

hr_status parse_annotation(hr_bytes xml, hr_texts classes, annotation *result, hr_worker *worker,
                           hr_error *err)
{
    if (xml.size > MAX_XML_SIZE)
        return hr_fail(err, HR_ERR_DATA, "is over 64 MiB, too large for one frame");
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, xmlInitParser);

    /* The handler is per thread. Without XML_PARSE_NOENT and XML_PARSE_DTDLOAD, no external entity
     * or DTD is loaded. */
    hr_error first = {""};
    xmlSetStructuredErrorFunc(&first, save_first_error);
    xmlDoc *document = xmlReadMemory((const char *)xml.data, (int)xml.size, nullptr, nullptr,
                                     XML_PARSE_NONET | XML_PARSE_BIG_LINES);
    xmlSetStructuredErrorFunc(nullptr, nullptr);
    xmlResetLastError();

    *result = (annotation){};
    const xmlNode *root = xmlDocGetRootElement(document);
    hr_status status =
        root ? read_root(&(parser){classes, result, worker}, root, err)
             : hr_fail(err, HR_ERR_DATA, "%s", *first.message ? first.message : "is empty");
    xmlFreeDoc(document);
    return status;
}
