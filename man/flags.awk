# Replaces each line "@FLAGS COMMAND@" of a man page with that command's flags, as the client's own
# help gives them. A flag that an earlier command had, with the same words, is left out.

function escaped(text) {
    gsub(/\\/, "\\\\e", text)
    gsub(/-/, "\\\\-", text)
    return text
}

# `spelling` is "--flag VALUE", and then what it allows, in brackets.
function entry(spelling, meaning,    at) {
    found++
    if (shown[spelling, meaning]++)
        return
    if ((at = index(spelling, "  ("))) {
        meaning = meaning "\n.br\n" substr(spelling, at + 2)
        spelling = substr(spelling, 1, at - 1)
    }
    spelling = escaped(spelling)
    sub(/[ =][A-Z][^ ]*$/, "\\\\fI&", spelling)
    printf ".TP\n\\fB%s\\fR\n\\&%s\n", spelling, escaped(meaning)
}

function flags(command,    help, line, meaning) {
    help = client " " command " --help"
    found = 0
    while ((help | getline line) > 0) {
        if (line !~ /^ +-/)
            continue
        sub(/^ +/, "", line)
        # perftest's flags have their meaning beside them, the others' on the next line.
        if (command == "perftest" && match(line, /  +/)) {
            entry(substr(line, 1, RSTART - 1), substr(line, RSTART + RLENGTH))
        } else if ((help | getline meaning) > 0) {
            sub(/^ +/, "", meaning)
            entry(line, meaning)
        }
    }
    close(help)
    if (!found) {
        print "flags.awk: no flags came from " help > "/dev/stderr"
        exit 1
    }
}

/^@FLAGS [a-z]+@$/ {
    flags(substr($2, 1, length($2) - 1))
    next
}

{ print }
