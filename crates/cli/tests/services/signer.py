"""Sends each signed request twice and prints the statuses: signer-python signer.py URL NAME BODY"""

import json
import pathlib
import secrets
import sys

import requests
from http_message_signatures import HTTPMessageSigner, HTTPSignatureKeyResolver, algorithms

url, name, body = sys.argv[1:]


class Keys(HTTPSignatureKeyResolver):
    def resolve_private_key(self, key_id):
        return pathlib.Path(f"{key_id}.key").read_bytes()


algorithm = algorithms.ED25519 if name == "edwards" else algorithms.ECDSA_P256_SHA256
signer = HTTPMessageSigner(signature_algorithm=algorithm, key_resolver=Keys())
session = requests.Session()
session.trust_env = False
statuses = []
for covered in [("@method", "@target-uri"), ("@query", "@path", "@scheme", "@authority", "@method")]:
    for request in [
        requests.Request("POST", f"{url}/access/v1/evaluation", json=json.loads(body)).prepare(),
        requests.Request("GET", f"{url}/log/consistency?from=1&to=2").prepare(),
    ]:
        signer.sign(request, key_id=name, nonce=secrets.token_hex(16), covered_component_ids=covered, body=request.body)
        statuses.append([session.send(request, timeout=60).status_code for _ in range(2)])
print(json.dumps(statuses))
