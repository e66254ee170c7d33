# In the manner of bitnami/kafka, and as its user.
services:
  kafka:
    image: ${OTTLA_IMAGE}
    container_name: ${COMPOSE_PROJECT_NAME}-kafka
    user: "1001"
    ports:
      - "${PORT}:9094"
    environment:
      - BITNAMI_DEBUG=true
      - ALLOW_PLAINTEXT_LISTENER=yes
      - KAFKA_ENABLE_KRAFT=yes
      - KAFKA_KRAFT_CLUSTER_ID=${CLUSTER_ID}
      - KAFKA_CFG_NODE_ID=0
      - KAFKA_CFG_PROCESS_ROLES=controller,broker
      - KAFKA_CFG_CONTROLLER_QUORUM_VOTERS=0@kafka:9093
      - KAFKA_CFG_LISTENERS=PLAINTEXT://:29092,CONTROLLER://:9093,EXTERNAL://:9094
      - KAFKA_CFG_ADVERTISED_LISTENERS=PLAINTEXT://:29092,EXTERNAL://localhost:${PORT}
      - KAFKA_CFG_LISTENER_SECURITY_PROTOCOL_MAP=CONTROLLER:PLAINTEXT,EXTERNAL:PLAINTEXT,PLAINTEXT:PLAINTEXT
      - KAFKA_CFG_CONTROLLER_LISTENER_NAMES=CONTROLLER
      - KAFKA_CFG_INTER_BROKER_LISTENER_NAME=PLAINTEXT
    volumes:
      - data:/bitnami/kafka
    healthcheck:
      test: ["CMD-SHELL", "kafka-topics.sh --bootstrap-server localhost:29092 --list"]
      interval: 1s
      retries: 30
  init:
    image: ${OTTLA_IMAGE}
    container_name: ${COMPOSE_PROJECT_NAME}-init
    depends_on:
      kafka:
        condition: service_healthy
    command: /opt/bitnami/kafka/bin/kafka-topics.sh --create --topic orders --partitions 3 --bootstrap-server=kafka:29092
volumes:
  data:
    driver: local
