# The factory on Kubernetes, with the KubeRay operator (1.6 or later). docs/cluster.md explains it.
# Set your registry, tag and bucket here, and then: ../make-secrets.sh .env && kubectl apply -k .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: wildnav
resources: [namespace.yaml, prefect.yaml, ray.yaml, flows.yaml, training.yaml]
# Delete this to do without the teacher, and so without its 80 GB card.
components: [teacher]

images:
  - {name: wildnav-factory, newName: registry.example.com/wildnav-factory, newTag: your-tag}
  - {name: wildnav-training, newName: registry.example.com/wildnav-training, newTag: your-tag}

configMapGenerator:
  - name: locations
    literals:
      - INBOX=s3://example-bucket/inbox
      - DATASET=s3://example-bucket/dataset
      - WILDNAV_CACHE=s3://example-bucket/cache
  - {name: settings, files: [settings.yaml]}

secretGenerator:
  - {name: passwords, envs: [.env]}

# kustomize would not rename them inside a RayCluster.
generatorOptions: {disableNameSuffixHash: true}
