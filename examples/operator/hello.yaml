apiVersion: example.com/v1
kind: Greeting
metadata:
  name: hello
spec:
  image: nginx:1.29
  settings: |
    text: Hello, world
