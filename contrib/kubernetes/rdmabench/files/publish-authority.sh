#!/bin/bash
# publish-authority.sh CONFIGMAP MONITOR...: writes the fleet's certificate authority, which Helm
# cannot derive from the token, into the ConfigMap. Each argument is a path of the Kubernetes API.
set -euo pipefail
account=/var/run/secrets/kubernetes.io/serviceaccount
host=$KUBERNETES_SERVICE_HOST
[[ $host != *:* ]] || host="[$host]"

# patch PATH JSON
patch() {
    echo "Authorization: Bearer $(<"$account/token")" |
        curl --silent --show-error --fail-with-body --retry 5 --max-time 30 \
            --cacert "$account/ca.crt" --header @- --request PATCH --data "$2" \
            --header "Content-Type: application/merge-patch+json" \
            "https://$host:$KUBERNETES_SERVICE_PORT$1"
}

ln -sf /etc/rdmabenchd/token /tmp/token
rdmabenchd --token-file /tmp/token --write-authority
patch "$1" "{\"data\": {\"fleet-ca.pem\": \"$(sed -z 's/\n/\\n/g' /tmp/fleet-ca.pem)\"}}"

# The operator may not watch the ConfigMap, but reads it again when a monitor changes.
digest=$(sha256sum </tmp/fleet-ca.pem)
for monitor in "${@:2}"; do
    patch "$monitor" "{\"metadata\": {\"annotations\": {\"rdmabench/authority\": \"${digest::16}\"}}}"
done
