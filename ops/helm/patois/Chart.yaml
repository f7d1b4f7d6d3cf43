apiVersion: v2
name: patois
description: A cluster that trains translation models for languages with little or no parallel text
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
