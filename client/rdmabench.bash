# shellcheck shell=bash
# Completion for rdmabench. The program lists its own commands, flags and choices.

_rdmabench() {
    local typed=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    mapfile -t COMPREPLY < <("$1" --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
    if ((${#COMPREPLY[@]} == 0)) && [[ $typed != -* && $previous != -* && $previous != = ]]; then
        mapfile -t COMPREPLY < <(compgen -A hostname -- "$typed")
    fi
}

complete -o default -F _rdmabench rdmabench
