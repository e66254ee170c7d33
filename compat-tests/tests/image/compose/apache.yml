# In the manner of apache/kafka: one combined node, with a listener for the host and one for containers.
services:
  kafka:
    image: ${OTTLA_IMAGE}
    container_name: ${COMPOSE_PROJECT_NAME}-kafka
    hostname: kafka
    ports:
      - "${PORT}:9092"
    environment:
      CLUSTER_ID: ${CLUSTER_ID}
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: CONTROLLER://:29093,PLAINTEXT_HOST://:9092,PLAINTEXT://:29092
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT_HOST://localhost:${PORT},PLAINTEXT://kafka:29092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:29093
      KAFKA_INTER_BROKER_LISTENER_NAME: PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_HEAP_OPTS: -Xms256m -Xmx256m
    volumes:
      - data:/var/lib/kafka/data
    healthcheck:
      test: ["CMD-SHELL", "./opt/kafka/bin/kafka-broker-api-versions.sh --bootstrap-server localhost:9092 >/dev/null 2>&1"]
      interval: 1s
      retries: 30
  init:
    image: ${OTTLA_IMAGE}
    container_name: ${COMPOSE_PROJECT_NAME}-init
    depends_on:
      kafka:
        condition: service_healthy
    working_dir: /opt/kafka/bin
    command: ./kafka-topics.sh --bootstrap-server kafka:29092 --create --if-not-exists --topic orders --partitions 3
volumes:
  data:
