# shellcheck shell=bash
# Bash completion for Millrace's programs. It asks their --help, so it knows the flags that they do.

# Offers the values that placeholder $1 stands for, and that start with $2.
_millrace_values() {
    case $1 in
    *'|'*) mapfile -t COMPREPLY < <(compgen -W "${1//|/ }" -- "$2") ;;
    HOST | HOST[[:]*) mapfile -t COMPREPLY < <(compgen -A hostname -- "$2") ;;
    DIR) compopt -o dirnames ;;
    DATA* | FILE | IDX | PATH | PREFIX) compopt -o default ;;
    esac
}

# $1 is the program, and $2 the word up to the cursor.
_millrace() {
    local command=("${1/#\~\//$HOME/}") word=$2 help words placeholder
    if [[ ${1##*/} == millrace ]] && ((COMP_CWORD > 1)); then
        command+=("${COMP_WORDS[1]}")
    elif [[ $1 == *millrace-launch && " ${COMP_WORDS[*]:1:COMP_CWORD-1} " == *' -- '* ]]; then
        command=("${command[0]%launch}trainer")
    fi
    help=$("${command[@]}" --help 2>/dev/null) || return 0

    # Bash makes a word of the = in --flag=value.
    local flag=${COMP_WORDS[COMP_CWORD - 1]}
    [[ $flag != = ]] || flag=${COMP_WORDS[COMP_CWORD - 2]}
    if [[ $flag =~ ^--([[:alnum:]_-]+)$ && $help =~ $'\n'"  --${BASH_REMATCH[1]//-/_} "([^[:space:]]+) ]]; then
        _millrace_values "${BASH_REMATCH[1]}" "$word"
        return 0
    fi

    [[ $help =~ ^"Usage: millrace "[a-z]+\ ([A-Z][^[:space:]]*) ]] && placeholder=${BASH_REMATCH[1]}
    [[ -z $word || $help != *"millrace-trainer MODEL "* ]] || placeholder=FILE
    if [[ $word == -* ]]; then
        words="$(sed -n 's/^  \(--[^ ]*\).*/\1/p' <<<"$help") --help --version"
        [[ $word != --* ]] || { word=${word#--} && word=--${word//-/_}; }
    elif [[ ${placeholder-} ]]; then
        _millrace_values "$placeholder" "$word"
        return 0
    else
        words=$(sed -n '/^Commands:/,/^$/s/^  \([a-z]\+\) .*/\1/p' <<<"$help")
        [[ $words ]] || words=$(sed -n 's/^  \(--[^ ]*\).*/\1/p' <<<"$help")
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}

complete -F _millrace millrace millrace-{dispatcher,worker,trainer,launch}
