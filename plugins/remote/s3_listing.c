#include "s3_listing.h"

#include "string_util.h"

#include <expat.h>
#include <stdlib.h>

typedef struct page_parser {
    json_t *page, *item;
    int depth;
    char text[8192]; /* of the current element */
    size_t text_size;
    bool is_truncated, failed, is_url_encoded;
} page_parser;

static void handle_start_tag(void *context, const char *name, const char **attributes)
{
    page_parser *parser = context;
    parser->text_size = 0;
    if (++parser->depth == 1)
        parser->failed |= strcmp(name, "ListBucketResult") != 0;
    if (parser->depth == 2)
        parser->item = strcmp(name, "Contents") == 0 ? json_object() : nullptr;
    if (parser->depth == 2 && strcmp(name, "Contents") == 0 &&
        json_array_append_new(json_object_get(parser->page, "items"), parser->item) != 0) {
        parser->failed = true;
        parser->item = nullptr;
    }
}

static void append_text(void *context, const char *text, int length)
{
    page_parser *parser = context;
    size_t copied_size = HR_MIN((size_t)length, sizeof parser->text - 1 - parser->text_size);
    memcpy(parser->text + parser->text_size, text, copied_size);
    parser->text_size += copied_size;
}

static void handle_end_tag(void *context, const char *name)
{
    static const char *const members[][2] = {
        {"Key", "name"}, {"Size", "size"}, {"ETag", "generation"}};
    page_parser *parser = context;
    int depth = parser->depth--;
    parser->text[parser->text_size] = 0;
    for (size_t i = 0; depth == 3 && parser->item && i < HR_COUNT(members); i++)
        if (strcmp(name, members[i][0]) == 0)
            parser->failed |=
                json_object_set_new(parser->item, members[i][1], json_string(parser->text));
    if (depth == 3 && strcmp(name, "Prefix") == 0)
        parser->failed |= json_array_append_new(json_object_get(parser->page, "prefixes"),
                                                json_string(parser->text));
    if (depth == 2 && strcmp(name, "NextContinuationToken") == 0 && parser->text_size > 0)
        parser->failed |=
            json_object_set_new(parser->page, "nextPageToken", json_string(parser->text));
    if (depth == 2 && strcmp(name, "IsTruncated") == 0)
        parser->is_truncated = strcmp(parser->text, "true") == 0;
    if (depth == 2 && strcmp(name, "EncodingType") == 0)
        parser->is_url_encoded = strcmp(parser->text, "url") == 0;
}

static bool decode_name(json_t *name)
{
    char *decoded = json_is_string(name) ? strdup(json_string_value(name)) : nullptr;
    if (decoded)
        url_decode(decoded);
    bool is_decoded = json_string_set_nocheck(name, decoded) == 0;
    free(decoded);
    return is_decoded;
}

/* XML cannot hold control characters, so names are requested URL-encoded. A store that ignores the
 * request omits <EncodingType>, which may follow the names. */
static bool decode_names(json_t *page)
{
    size_t index;
    json_t *entry;
    bool is_decoded = true;
    json_array_foreach (json_object_get(page, "items"), index, entry)
        is_decoded &= decode_name(json_object_get(entry, "name"));
    json_array_foreach (json_object_get(page, "prefixes"), index, entry)
        is_decoded &= decode_name(entry);
    return is_decoded;
}

json_t *parse_s3_page(const http_request *request)
{
    page_parser parser = {json_pack("{s[],s[]}", "items", "prefixes")};
    XML_Parser xml = XML_ParserCreate(nullptr);
    bool is_well_formed = false;
    if (xml) {
        XML_SetUserData(xml, &parser);
        XML_SetElementHandler(xml, handle_start_tag, handle_end_tag);
        XML_SetCharacterDataHandler(xml, append_text);
        is_well_formed =
            XML_Parse(xml, request->body, (int)request->body_size, true) == XML_STATUS_OK;
        XML_ParserFree(xml);
    }
    parser.failed |= parser.is_url_encoded && !decode_names(parser.page);
    if (!parser.is_truncated)
        json_object_del(parser.page, "nextPageToken");
    if (is_well_formed && !parser.failed &&
        (!parser.is_truncated || json_object_get(parser.page, "nextPageToken")))
        return parser.page;
    json_decref(parser.page);
    return nullptr;
}
