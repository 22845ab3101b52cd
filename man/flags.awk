# Replaces each line "@FLAGS COMMAND@" of a man page with that command's flags, as the client's own
# help gives them. A flag that an earlier command had, with the same words, is left out.

# No gsub: awks differ on what a backslash means in its replacement.
function escaped(text,    out, i, c) {
    for (i = 1; i <= length(text); i++) {
        c = substr(text, i, 1)
        out = out (c == "\\" ? "\\e" : c == "-" ? "\\-" : c)
    }
    return out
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
    if (match(spelling, /[ =][A-Z][^ ]*$/))
        spelling = substr(spelling, 1, RSTART - 1) "\\fI" substr(spelling, RSTART)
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
