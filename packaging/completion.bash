# shellcheck shell=bash
# Completion for weft, mpiexec and mpirun. The words come from their --help.

_weft_offer() { mapfile -t COMPREPLY < <(compgen -W "$1" -- "$2"); }

_weft_options() { "$@" --help 2>/dev/null | grep -oE '(^ +|, *)--?[a-z][a-z-]*' | tr -d ', '; }

_weft() {
  local tool=${1/#\~/$HOME} word=$2 subcommand=${COMP_WORDS[1]}
  if ((COMP_CWORD == 1)); then
    _weft_offer "--help --version $("$tool" --help | sed -n '/^Subcommands/I,$s/^  \([a-z]*\) .*/\1/p')" "$word"
  elif [[ $word == -* ]]; then
    _weft_offer "$(_weft_options "$tool" "$subcommand")" "$word"
  elif [[ $subcommand == bench && $3 == --memory ]]; then
    _weft_offer "host cuda managed pinned" "$word"
  elif [[ $subcommand == bench && $3 != --json && $3 != --directory ]]; then
    _weft_offer "all $("$tool" bench --list | awk '{ print $1, $2 }')" "$word"
  fi
}

_weft_mpiexec() {
  local word=$2
  case $3 in
  -bind-to | --bind-to) _weft_offer "auto none hwthread core l1cache l2cache l3cache numa socket" "$word" ;;
  -map-by | --map-by) _weft_offer "slot node seq hwthread core l3cache numa socket" "$word" ;;
  -launcher | --launcher) _weft_offer "ssh slurm lsf sge flux fork" "$word" ;;
  -stdin | --stdin) _weft_offer "0 all none" "$word" ;;
  -host | -hosts | --host | --hosts | -H) mapfile -t COMPREPLY < <(compgen -A hostname -- "$word") ;;
  *) [[ $word != -* ]] || _weft_offer "$(_weft_options "${1/#\~/$HOME}")" "$word" ;;
  esac
}

complete -o default -F _weft weft
complete -o default -F _weft_mpiexec mpiexec mpirun
