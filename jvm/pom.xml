<?xml version="1.0" encoding="UTF-8"?>
<!-- Build with ./dev jar, which first makes the native library. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <groupId>spillway</groupId>
  <artifactId>spillway-spark</artifactId>
  <version>0.3.0</version>
  <description>Spillway's Java client, and its plug-in for Spark</description>

  <properties>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <cmake.build>${project.basedir}/../build/release</cmake.build>
    <!-- The oldest of its releases, so that it uses nothing that any of them lacks. -->
    <spark.version>4.0.5</spark.version>
    <spark.releases>4.0, 4.1, 4.2, 4.3</spark.releases>
    <scala.version>2.13</scala.version>
    <jar.suffix></jar.suffix>
  </properties>

  <profiles>
    <profile>
      <id>spark-3.5</id>
      <properties>
        <spark.version>3.5.10</spark.version>
        <spark.releases>3.5</spark.releases>
        <scala.version>2.12</scala.version>
        <jar.suffix>-3.5</jar.suffix>
      </properties>
    </profile>
  </profiles>

  <dependencies>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-sql_${scala.version}</artifactId>
      <version>${spark.version}</version>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
      <version>6.1.3</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <directory>${project.basedir}/../build/jvm${jar.suffix}</directory>
    <finalName>spillway-spark${jar.suffix}</finalName>
    <resources>
      <resource>
        <directory>src/main/resources</directory>
        <filtering>true</filtering>
      </resource>
      <resource>
        <directory>${cmake.build}/jvm/libraries</directory>
        <targetPath>spillway/native/${os.name}-${os.arch}</targetPath>
      </resource>
    </resources>

    <plugins>
      <plugin>
        <artifactId>maven-resources-plugin</artifactId>
        <version>3.5.0</version>
      </plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.16.0</version>
        <configuration>
          <proc>none</proc>
          <failOnWarning>true</failOnWarning>
          <compilerArgs>
            <arg>-Xlint:all,-path,-classfile</arg>
          </compilerArgs>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>3.6.1</version>
        <configuration>
          <argLine>-Xcheck:jni</argLine>
          <!-- The client must work without Spark. -->
          <classpathDependencyScopeExclude>compile</classpathDependencyScopeExclude>
          <systemPropertyVariables>
            <spillway.command>${cmake.build}/bin/spillway</spillway.command>
          </systemPropertyVariables>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <version>3.5.1</version>
        <configuration>
          <outputDirectory>${project.basedir}/../build</outputDirectory>
          <archive>
            <manifestEntries>
              <!-- Java reads it only from the jar that it runs, such as one that is made from this. -->
              <Enable-Native-Access>ALL-UNNAMED</Enable-Native-Access>
              <!-- Or the name to enable on the module path would follow that of the file. -->
              <Automatic-Module-Name>spillway.spark</Automatic-Module-Name>
            </manifestEntries>
          </archive>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-checkstyle-plugin</artifactId>
        <version>3.6.0</version>
        <configuration>
          <configLocation>google_checks.xml</configLocation>
          <violationSeverity>warning</violationSeverity>
          <includeTestSourceDirectory>true</includeTestSourceDirectory>
          <sourceDirectories>
            <directory>${project.build.sourceDirectory}</directory>
            <directory>${project.basedir}/../bench/calls</directory>
          </sourceDirectories>
        </configuration>
        <dependencies>
          <dependency>
            <groupId>com.puppycrawl.tools</groupId>
            <artifactId>checkstyle</artifactId>
            <version>12.3.1</version>
          </dependency>
        </dependencies>
      </plugin>
      <plugin>
        <groupId>com.diffplug.spotless</groupId>
        <artifactId>spotless-maven-plugin</artifactId>
        <version>3.11.0</version>
        <configuration>
          <baseDir>${project.basedir}/..</baseDir>
          <java>
            <includes>
              <include>jvm/src/**/*.java</include>
              <include>bench/calls/*.java</include>
            </includes>
            <googleJavaFormat>
              <version>1.28.0</version>
            </googleJavaFormat>
          </java>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
