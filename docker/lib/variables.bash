#!/bin/bash
# Sourced by ottla-entrypoint. Reads the variables of the apache/kafka, Confluent, bitnami and wurstmeister images.

# Kafka's own map, and the listener names that those images know without being told.
DEFAULT_PROTOCOLS=PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL
DEFAULT_PROTOCOLS+=,CONTROLLER:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CLIENT:PLAINTEXT

declare -A settings=()
topics=()
# Kubernetes sets KAFKA_PORT to a URL if a service is named kafka.
port=${KAFKA_CFG_PORT:-${KAFKA_PORT:-}}
[[ $port =~ ^[0-9]+$ ]] || port=9092

# property NAME VALUE: one line of a properties file, whatever the two hold.
property() {
  local value=${2//\\/\\\\}
  value=${value//$'\n'/\\n}
  printf '%s=%s\n' "${1//[^a-z0-9._-]/?}" "${value//$'\r'/\\r}"
}

# For the variables that are not settings. The broker refuses the settings that ask for it.
asks_for_security() {
  case $1 in
    KAFKA_OPTS) [[ $2 == *java.security.auth.login.config* ]] ;;
    ALLOW_PLAINTEXT_LISTENER) [[ ${2,,} == @(no|false) ]] ;;
    KAFKA_TLS_*CLIENT_AUTH) [[ $2 != none ]] ;;
    KAFKA_TLS_* | KAFKA_CERTIFICATE_PASSWORD* | KAFKA_SSL_*_FILENAME | KAFKA_SSL_*_CREDENTIALS) ;;
    *) [[ $1 =~ ^KAFKA_(CLIENT|BROKER|INTER_BROKER|CONTROLLER)_(USER|PASSWORD)S?(_FILE)?$ ]] ;;
  esac
}

# Takes a name without its prefix. The broker warns about any other name that it does not know.
is_setting() {
  case $1 in
    # The JVM and its logging.
    OPTS | *_OPTS | JMX_* | LOG4J_* | TOOLS_LOG4J_* | DEBUG | HOME | VERSION) false ;;
    # How the other images find, form and extend a cluster.
    ZOOKEEPER_* | ENABLE_KRAFT | KRAFT_* | INITIAL_CONTROLLERS | CLIENT_LISTENER_NAME | CONFLUENT_* | REST_*) false ;;
    # Meant for clients, or set by Kubernetes.
    BOOTSTRAP_SERVER* | BROKERS | *SERVICE_HOST | *SERVICE_PORT* | *PORT_[0-9]*) false ;;
    # Read by name, in this file.
    ADVERTISED_HOST_NAME | ADVERTISED_PORT | PORT | TLS_*) false ;;
  esac
}

# Fills `settings`. An empty variable counts as unset.
read_variables() {
  local variables variable name value host advertised_port
  # Not from the shell's own variables, which leave out the names that hold a hyphen.
  mapfile -d '' variables </proc/$$/environ
  for variable in "${variables[@]}"; do
    name=${variable%%=*} value=${variable#*=}
    [[ -n $value ]] || continue
    if asks_for_security "$name" "$value"; then
      fail "$name asks for TLS or SASL, which ottla does not support: remove it to serve without them"
    fi
    case $name in
      KAFKA_CFG_?*)
        is_setting "${name#KAFKA_CFG_}" || continue
        name=${name#KAFKA_CFG_} && name=${name//_/.} && name=${name//SASL.SSL/SASL_SSL}
        name=${name//SASL.PLAINTEXT/SASL_PLAINTEXT}
        settings[${name,,}]=$value
        ;;
      KAFKA_CLUSTER_ID | KAFKA_CREATE_TOPICS*) ;;
      KAFKA_?*)
        is_setting "${name#KAFKA_}" || continue
        name=${name#KAFKA_} && name=${name//_/.} && name=${name//.../-} && name=${name//../_}
        # bitnami's image reads its own spelling first.
        settings[${name,,}]=${settings[${name,,}]:-$value}
        ;;
    esac
  done

  value=${CLUSTER_ID:-${KAFKA_KRAFT_CLUSTER_ID:-${KAFKA_CLUSTER_ID:-}}}
  [[ -z $value ]] || settings[ottla.cluster.id]=$value
  host=${KAFKA_CFG_ADVERTISED_HOST_NAME:-${KAFKA_ADVERTISED_HOST_NAME:-}}
  advertised_port=${KAFKA_CFG_ADVERTISED_PORT:-${KAFKA_ADVERTISED_PORT:-}}
  if [[ -z ${settings[advertised.listeners]:-} && -n $host$advertised_port ]]; then
    settings[advertised.listeners]=PLAINTEXT://$host:${advertised_port:-$port}
  fi
}

# The advertised listeners, on every interface. But bitnami's image keeps its one listener on 9092,
# whichever port that advertises.
default_listeners() {
  local advertised=${KAFKA_CFG_ADVERTISED_LISTENERS:-${KAFKA_ADVERTISED_LISTENERS:-}}
  if [[ -z $advertised || ${KAFKA_CFG_ADVERTISED_LISTENERS:-} =~ ^PLAINTEXT://[^,]*$ ]]; then
    echo "PLAINTEXT://0.0.0.0:$port"
  else
    sed -E 's#://[^,]*:#://0.0.0.0:#g' <<<"$advertised"
  fi
}

# Fills `topics` with an option for each NAME:PARTITIONS:REPLICAS[:POLICY]. There is only ever one replica.
read_topics() {
  local entries entry shape='^([^:]+)((:[0-9]+)(:[0-9]+(:delete|(:compact))?)?)?$' list=${KAFKA_CREATE_TOPICS:-}
  # In compose's list syntax, quotes are part of the value.
  list=${list//[\"\']/}
  IFS=${KAFKA_CREATE_TOPICS_SEPARATOR:-,}$' \t\n' read -r -d '' -a entries <<<"$list" || true
  for entry in "${entries[@]}"; do
    [[ -n $entry ]] || continue
    [[ $entry =~ $shape ]] || fail "KAFKA_CREATE_TOPICS has ${entry@Q}: expected NAME:PARTITIONS:REPLICAS[:compact]"
    topics+=("--topic=${BASH_REMATCH[1]}${BASH_REMATCH[3]}${BASH_REMATCH[6]}")
  done
}
