/* The JSON Schemas that follow from the tables of fields. The daemon serves the files under
 * schemas/, and the unit tests hold those to these. Each is a new reference. */
#pragma once

#include <jansson.h>

json_t *request_schema(void);
json_t *sweep_fields_schema(void);
json_t *accept_fields_schema(void);
