<?xml version="1.0" encoding="UTF-8"?>
<!-- Only gives test_amqp10_jms.py its class path. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <groupId>conformance</groupId>
  <artifactId>leveret-jms-conformance</artifactId>
  <version>1.0.0</version>

  <dependencies>
    <dependency>
      <groupId>org.apache.qpid</groupId>
      <artifactId>qpid-jms-client</artifactId>
      <version>2.9.0</version>
    </dependency>
  </dependencies>
</project>
