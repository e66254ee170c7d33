#!/bin/bash
# Sourced by settings.bash. Chooses the data folder, for a container whose settings name none.

# Where other images' users mount a volume, and the data folder within it. The image declares none of these
# as a VOLUME, so a mount here is one that the user asked for.
FOREIGN_VOLUMES=(
  /var/lib/kafka/data:/var/lib/kafka/data
  /var/lib/kafka:/var/lib/kafka/data
  /bitnami/kafka/data:/bitnami/kafka/data
  /bitnami/kafka:/bitnami/kafka/data
  /bitnami:/bitnami/kafka/data
  /kafka:/kafka/kafka-logs
  /tmp/kraft-combined-logs:/tmp/kraft-combined-logs
  /tmp/kafka-logs:/tmp/kafka-logs
)

data_folder() {
  local volume=/var/lib/ottla folder=/var/lib/ottla/ottla-data mounts pair kafkas
  mounts=$'\n'$(cut -d' ' -f5 /proc/self/mountinfo)$'\n'
  for pair in "${FOREIGN_VOLUMES[@]}"; do
    if [[ $mounts == *$'\n'"${pair%:*}"$'\n'* ]]; then
      volume=${pair%:*} folder=${pair#*:}
      break
    fi
  done

  # Starting empty beside Apache Kafka's data would look like its loss. Given that folder, the broker refuses it.
  if [[ ! -e $folder/ottla.properties ]]; then
    kafkas=$(find "$volume" -maxdepth 3 -name meta.properties 2>/dev/null | head -n 1) || true
    [[ -z $kafkas ]] || { echo "${kafkas%/*}" && return; }
  fi
  [[ $volume == /var/lib/ottla ]] || explain_ownership "$folder"
  echo "$folder"
}

# A host folder made for bitnami's image belongs to user 1001, and ours is not root, to change that.
explain_ownership() {
  local folder=$1 owner
  while [[ ! -e $folder ]]; do folder=${folder%/*}; done
  [[ ! -w $folder ]] || return 0
  owner=$(stat -c %u "$folder")
  [[ $owner != "$UID" ]] || return 0
  echo "ottla: user $UID cannot write $folder: change its owner, or run as its owner with user: \"$owner\"" >&2
}
