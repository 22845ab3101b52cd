#include "rdma/pci_address.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

/* Reads 1 to `digits` hexadecimal digits and the character `end`; -1 when they are not there. */
static int64_t take_hex(const char **text, size_t digits, char end)
{
    size_t length = strspn(*text, "0123456789abcdefABCDEF");
    if (length == 0 || length > digits || (*text)[length] != end)
        return -1;
    int64_t value = strtoll(*text, NULL, 16);
    *text += length + 1;
    return value;
}

int64_t pci_parse(const char *text)
{
    int64_t domain = strchr(text, ':') == strrchr(text, ':') ? 0 : take_hex(&text, 8, ':');
    int64_t bus = take_hex(&text, 2, ':');
    int64_t slot = take_hex(&text, 2, '.');
    int64_t function = take_hex(&text, 1, '\0');
    if (domain < 0 || bus < 0 || slot < 0 || slot > 0x1f || function < 0 || function > 7)
        return -1;
    return domain << 16 | bus << 8 | slot << 3 | function;
}

void pci_format(int64_t address, char out[PCI_TEXT_BYTES])
{
    out[0] = '\0';
    if (address >= 0)
        text_format(out, PCI_TEXT_BYTES, "%04x:%02x:%02x.%x", (unsigned)(address >> 16),
                    (unsigned)(address >> 8 & 0xff), (unsigned)(address >> 3 & 0x1f),
                    (unsigned)(address & 7));
}
